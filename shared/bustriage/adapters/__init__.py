"""Connects the pipeline to the Functions host and to Azure services."""
