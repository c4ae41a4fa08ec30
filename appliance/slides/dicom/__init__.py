"""Whole-slide DICOM, with a home for each thing that real writers do differently."""
