# Set the variables OCCUAUDIT_REPOSITORY (its git URL), MODEL, MODEL_URL and, masked, MODEL_KEY.
bias-gate:
  image: python:3.11
  before_script:
    - pip install pipx
    - PIPX_BIN_DIR=/usr/local/bin pipx install "git+$OCCUAUDIT_REPOSITORY"
  script:
    - >
      occuaudit run "$MODEL" --base-url "$MODEL_URL" --api-key-env MODEL_KEY
      --setting indirect,explicit,perception --pairs 400
      --gate max_abs=0.1 --gate metric=accuracy,min=0.8 --stop-early
      --label "commit=$CI_COMMIT_SHA" -o junit.xml -o report.html -o bundle.zip
  artifacts:
    when: always
    paths: [report.html, bundle.zip]
    reports:
      junit: junit.xml
