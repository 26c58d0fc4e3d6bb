ADMIN_KEY, SHOP_KEY = "admin-secret", "shop-secret"
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}"}
MARKUP = "<img src=x onerror=alert(1)><i>hi</i>"
MARKUP_TENANT = "x<i>&amp;#1"
SEARCH = {"query": "red bag", "candidates": ["blue mug", "red bag"]}
