"""Where a cloud serves a region."""


def cloud_address(cloud: str, region: str) -> str:
    """It goes into cache keys, so it is spelt out here and not left to an SDK's next version."""
    if cloud == "bedrock":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if region == "global":
        return "https://aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"
