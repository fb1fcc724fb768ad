"""The one implementation behind the app, the commands and `canviz.open`."""
