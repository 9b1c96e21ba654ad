# Copy to .github/workflows/ and set AGENT. Make the job a required check, or put it in your deploy job's `needs`.
name: Agent gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read # to fetch main's report

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      SUITE: golden
      AGENT: my_package.agent:agent
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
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

      - name: Replay the golden suite
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          options=(--budget 20)
          if [ -f baseline/report.json ]; then options+=(--baseline baseline/report.json); fi
          exec tracegrade eval "$SUITE" --agent "$AGENT" "${options[@]}"

      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: tracegrade-report
          path: tracegrade-report/
          retention-days: 90
          overwrite: true
