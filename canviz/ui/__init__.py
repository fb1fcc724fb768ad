"""Navigation, widgets and state shared by the pages."""
