"""BigQuery's two types of exact number."""


def decimal_type(precision: int, scale: int) -> str:
    """The narrower of the two types that holds such numbers."""
    return "NUMERIC" if scale <= 9 and precision - scale <= 29 else "BIGNUMERIC"
