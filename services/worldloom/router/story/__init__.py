"""What players say and show, and how characters react, beside the video."""
