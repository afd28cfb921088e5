"""What the formats of LightGBM and XGBoost share: plain trees, and the way to and from them."""
