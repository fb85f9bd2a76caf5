"""An edit tried beside production, and then promoted, by Strata, dbt and SQLMesh."""
