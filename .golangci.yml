version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert, copyloopvar, intrange]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
run:
  allow-parallel-runners: true
