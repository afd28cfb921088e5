name: Benchmark history

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

# One at a time, since each run adds to the branch asv-results.
concurrency:
  group: ${{ github.workflow }}

jobs:
  measure:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    defaults:
      run:
        working-directory: asv_benchmarks
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "asv~=0.6.6" virtualenv
      - name: Restore the earlier results
        run: |
          mkdir -p .asv/results
          if git rev-parse --quiet --verify origin/asv-results; then
            git -C .. archive origin/asv-results | tar -x -C .asv/results
          fi
      - name: Name the machine after its CPU, which differs between runners
        run: |
          cpu=$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)
          asv machine --yes --machine "${cpu//[^[:alnum:]]/-}" --cpu "$cpu" --num_cpu "$(nproc)"
      - run: asv run --show-stderr 'HEAD^!'
      - run: asv publish
      - uses: actions/upload-artifact@v6
        with:
          name: asv-results
          path: asv_benchmarks/.asv/results
          include-hidden-files: true
          if-no-files-found: error
      - uses: actions/upload-pages-artifact@v4
        with:
          path: asv_benchmarks/.asv/html

  # The jobs that may write run none of the project's code.
  record:
    needs: measure
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: git switch asv-results || git switch --orphan asv-results
      - uses: actions/download-artifact@v7
        with:
          name: asv-results
          path: ${{ runner.temp }}/results
      - run: |
          git --work-tree "$RUNNER_TEMP/results" add --all
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --allow-empty --message "Record the benchmarks of $GITHUB_SHA"
          git push origin asv-results

  publish:
    needs: measure
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
