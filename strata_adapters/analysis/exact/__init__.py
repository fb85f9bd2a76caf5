"""Translation between dialects, from lists of what is known to mean the same. Whatever is not listed is refused."""
