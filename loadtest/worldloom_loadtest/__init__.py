"""Load tests of a worldloom deployment, through its public API."""
