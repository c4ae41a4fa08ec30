"""The workbench: fit and evaluate predictors on a site's own patients."""
