# `twinsor init` writes this as .github/workflows/twinsor.yml. Set the repository variable
# TWINSOR_REPOSITORY to the OWNER/NAME of Twinsor's source, pin a commit with TWINSOR_REF, and see to
# the step that builds your runner. `default_runners` in twinsor.toml says which runners take part.
# If twinsor.toml is not at the top of your repository, add its folder to PROJECT.
name: Twinsor

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

env:
  PROJECT: ${{ github.workspace }}

concurrency:
  group: twinsor-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      commit: ${{ steps.source.outputs.commit }}
    steps:
      - name: Check the settings
        if: vars.TWINSOR_REPOSITORY == ''
        run: |
          echo "::error::Set the repository variable TWINSOR_REPOSITORY to the OWNER/NAME of Twinsor's source."
          exit 1
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.TWINSOR_REPOSITORY }}
          ref: ${{ vars.TWINSOR_REF }}
          persist-credentials: false
      - id: source
        run: echo "commit=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"
      - id: built
        uses: actions/cache@v4
        with:
          path: twinsor.tar
          key: twinsor-${{ runner.arch }}-${{ steps.source.outputs.commit }}
      # A tar file, because an artifact does not keep the modes of files.
      - name: Build Twinsor
        if: steps.built.outputs.cache-hit != 'true'
        run: |
          cargo build --release --locked --package twinsor
          tar cf twinsor.tar -C target/release twinsor
      - uses: actions/upload-artifact@v4
        with:
          name: programs
          path: twinsor.tar
          retention-days: 3
          overwrite: true

  verify:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    defaults:
      run:
        shell: bash
        working-directory: ${{ env.PROJECT }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: programs
          path: ${{ runner.temp }}/twinsor
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Twinsor and PyTorch
        run: |
          tar xf "$RUNNER_TEMP/twinsor/twinsor.tar" -C "$RUNNER_TEMP/twinsor"
          echo "$RUNNER_TEMP/twinsor" >> "$GITHUB_PATH"
          "$RUNNER_TEMP/twinsor/twinsor" setup
      # - name: Build your runner
      #   run: cargo build --release
      # A stale golden is made again, so an older cache is always safe to start from.
      - uses: actions/cache@v4
        with:
          path: ${{ env.PROJECT }}/oracle/golden
          key: goldens-${{ env.SHARD }}-${{ needs.build.outputs.commit }}-${{ hashFiles(format('{0}/cases/**', env.PROJECT), format('{0}/twinsor.toml', env.PROJECT)) }}
          restore-keys: goldens-${{ env.SHARD }}-
      # A shard that ends has done its job, and its goldens get cached. The merge gives the verdict.
      - name: Verify
        run: twinsor verify --shard "$SHARD" || test -f reports/summary.json
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: |
            ${{ env.PROJECT }}/reports/summary.json
            ${{ env.PROJECT }}/reports/details.json
          retention-days: 3
          overwrite: true

  # Make this the required check. It also runs, and fails, when a job before it has failed.
  report:
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      page: ${{ steps.upload.outputs.artifact-url }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: programs
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      - uses: actions/cache/restore@v4
        if: github.event_name == 'pull_request'
        with:
          path: baseline
          key: baseline-${{ github.event.pull_request.base.sha }}
          restore-keys: baseline-
      # To let old failures pass, add --regressions-only beside --baseline.
      - name: Merge the shards
        run: |
          tar xf twinsor.tar twinsor
          if [ -f baseline/summary.json ]; then set -- --baseline baseline/summary.json; fi
          find shards -name summary.json -print0 | xargs -0 ./twinsor merge "$@"
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          mkdir -p reports
          [ -f reports/report.md ] || echo "### ❌ Twinsor did not finish, so there is no report" > reports/report.md
          cat reports/report.md >> "$GITHUB_STEP_SUMMARY"
      - id: upload
        uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: reports
          overwrite: true
      - name: Keep the baseline
        if: ${{ !cancelled() && github.event_name == 'push' && hashFiles('reports/summary.json') != '' }}
        run: mkdir -p baseline && cp reports/summary.json baseline/
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && github.event_name == 'push' && hashFiles('baseline/summary.json') != '' }}
        with:
          path: baseline
          key: baseline-${{ github.sha }}

  # The one job that may write runs none of the pull request's programs. A fork's token cannot
  # write, so a fork gets the job summary, the annotations and the artifact alone.
  comment:
    needs: report
    if: >-
      ${{ !cancelled() && needs.report.outputs.page != ''
      && github.event.pull_request.head.repo.full_name == github.repository
      && github.event.pull_request.user.login != 'dependabot[bot]' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: report
      - name: Post or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          PAGE: ${{ needs.report.outputs.page }}
          MARK: <!-- twinsor report -->
        run: |
          printf '%s\n%s\n\n[The full report](%s) of %s\n' "$MARK" "$(cat report.md)" "$PAGE" "$COMMIT" > comment.md
          issues=repos/$GITHUB_REPOSITORY/issues
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | sed -n 1p)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@comment.md
          fi
