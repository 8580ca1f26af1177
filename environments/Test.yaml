description: Nightly runs on masked data
load:
  - file: "${env:TALEND_CONTEXT_DIRECTORY}/systemValueContext.txt"
    optional: true
