# Copy to .github/workflows/ and set AGENT. Make `gate` a required check, or put it in your deploy job's `needs`.
# The gate answers model calls from the committed cassettes, so it is free, needs no secret, and works for forks.
name: Agent gate

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1" # on Mondays
  workflow_dispatch:

permissions:
  contents: read
  actions: read # to fetch main's report

env:
  SUITE: golden
  AGENT: my_package.agent:agent
  CASSETTES: cassettes

jobs:
  gate:
    if: github.event_name == 'pull_request' || github.event_name == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the agent, with Tracegrade among its requirements
        run: pip install -r requirements.txt

      - name: Fetch the report of main's last passing run
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch main --event push --status success \
            --limit 1 --json databaseId --jq '.[0].databaseId // empty')
          if [ -z "$run" ] || ! gh run download "$run" --name tracegrade-report --dir baseline; then
            echo "::notice::Main has no report yet, so only the thresholds gate this run."
          fi

      - name: Replay the golden suite offline
        run: |
          options=(--cassettes "$CASSETTES" --offline)
          if [ -f baseline/report.json ]; then options+=(--baseline baseline/report.json); fi
          exec tracegrade eval "$SUITE" --agent "$AGENT" "${options[@]}"

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: tracegrade-report
          path: tracegrade-report/
          retention-days: 90
          overwrite: true

  # Models change behind their names. This job records the suite anew, and fails if the gate no longer holds.
  refresh:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    concurrency: refresh-cassettes
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the agent, with Tracegrade among its requirements
        run: pip install -r requirements.txt

      - name: Record the golden suite anew
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: exec tracegrade eval "$SUITE" --agent "$AGENT" --cassettes "$CASSETTES" --refresh --prune --budget 30

      - name: Propose the new recordings
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: refresh-cassettes/${{ github.ref_name }}
        run: |
          git add --all -- "$CASSETTES"
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Refresh the cassettes'
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" --title 'Refresh the cassettes' \
              --body-file tracegrade-report/report.md
          fi

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: tracegrade-refresh-report
          path: tracegrade-report/
          retention-days: 90
          overwrite: true
