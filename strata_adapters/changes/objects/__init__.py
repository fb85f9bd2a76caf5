"""File sources on S3 and on the stores that speak its protocol."""
