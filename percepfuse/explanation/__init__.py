"""Pictures of what a rated attribute looks like."""
