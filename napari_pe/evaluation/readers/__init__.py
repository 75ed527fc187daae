"""Reader studies: agreement between readers, and their accuracy before and after the vote."""
