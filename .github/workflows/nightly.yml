name: Nightly dependencies

on:
  schedule:
    - cron: "17 5 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: .ci/run
        env:
          VARIANT: nightly

  tools:
    name: Tools built on LightGBM and XGBoost
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install . pytest shap optuna-integration flaml mlforecast skforecast mlflow
      - run: python -P -m fastboost.compat -m pytest .ci/check_tools.py
