# A GitHub Actions workflow for the project in this folder. Save it as .github/workflows/rdma.yml,
# and set the repository variable VERBFAB_REPOSITORY to the OWNER/NAME of a copy of verbfab.
name: RDMA tests
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.VERBFAB_REPOSITORY }}
          path: verbfab
      - name: Install the RDMA libraries and verbfab
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            libibverbs-dev librdmacm-dev ibverbs-providers
          make -C verbfab packages install PREFIX="$HOME/.local"
          echo "$HOME/.local/bin" >>"$GITHUB_PATH"
      - name: Build
        run: cmake -S . -B build && cmake --build build
      - name: Test
        run: ctest --test-dir build --parallel 2 --output-on-failure
