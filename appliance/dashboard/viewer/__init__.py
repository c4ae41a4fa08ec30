"""The deep-zoom viewer: its tiles, its outlines and its routes. Its script is in `static`."""
