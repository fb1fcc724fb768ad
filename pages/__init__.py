"""The app's pages: layout and controls. What they draw comes from `canviz.views`."""
