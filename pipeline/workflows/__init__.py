"""What runs when and where: batches, panel builds, clusters and the workspace."""
