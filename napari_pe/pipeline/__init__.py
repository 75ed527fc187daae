"""From a study's files to its saved result: opening, inference, and the jobs of a cohort."""
