"""`check-connection`: tries each privilege and kind of statement that Strata needs, and says how to mend what fails."""
