"""Streamlit pages. They show and ask, and hold no rules."""
