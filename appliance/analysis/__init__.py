"""One module per step of the analysis, and the pipeline that orders them."""
