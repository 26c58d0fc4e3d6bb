"""`train ltr`: examples from judgments or clicks, their features, and two ways to fit them."""
