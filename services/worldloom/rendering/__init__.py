"""Job files to MP4 files, through the API."""
