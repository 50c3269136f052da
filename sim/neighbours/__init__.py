"""Only commands of earlier releases, which forward to sim.studies."""
