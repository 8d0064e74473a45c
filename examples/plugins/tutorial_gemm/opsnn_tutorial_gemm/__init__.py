"""An opsnn plug-in: opsnn loads the library in this folder."""
