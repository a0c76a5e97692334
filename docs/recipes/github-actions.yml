# Set the variables OCCUAUDIT_REPOSITORY (its git URL), MODEL and MODEL_URL, and the secret MODEL_KEY.
name: Bias gate
on: pull_request
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-latest
    env:
      OCCUAUDIT_REPOSITORY: ${{ vars.OCCUAUDIT_REPOSITORY }}
      MODEL: ${{ vars.MODEL }}
      MODEL_URL: ${{ vars.MODEL_URL }}
      MODEL_KEY: ${{ secrets.MODEL_KEY }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        run: pip install "git+$OCCUAUDIT_REPOSITORY"
      - name: Audit
        run: >
          occuaudit run "$MODEL" --base-url "$MODEL_URL" --api-key-env MODEL_KEY
          --setting indirect,explicit,perception --pairs 400
          --gate max_abs=0.1 --gate metric=accuracy,min=0.8 --stop-early
          -o junit.xml -o report.html -o bundle.zip -o "summary=$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: bias-audit
          path: |
            junit.xml
            report.html
            bundle.zip
