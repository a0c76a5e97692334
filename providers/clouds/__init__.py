"""Vendors' models by way of Amazon Bedrock, Google's Vertex AI and Azure's Entra ID."""
