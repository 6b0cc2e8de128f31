"""One file for each published data set, which knows its layout."""
