# A tag such as nv-runtime-v0.2.0 releases that one package, as files on the repository's releases
# page. Nothing goes to PyPI, where the name numba-vulkan is another project's.
name: Release

on:
  push:
    tags: ["numba-vulkan-v*", "nv-autotune-v*", "nv-compiler-v*", "nv-runtime-v*"]

permissions:
  contents: read

jobs:
  tests:
    uses: ./.github/workflows/tests.yml

  release:
    needs: tests
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install hatch
      - name: Build the package, if its version is the tag's
        run: |
          cd "packages/${GITHUB_REF_NAME%-v*}"
          test "$(hatch version)" = "${GITHUB_REF_NAME##*-v}"
          hatch build "$GITHUB_WORKSPACE/dist"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
