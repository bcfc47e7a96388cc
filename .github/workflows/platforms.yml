name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        node: [22, 24]
        os: [windows-latest, macos-latest]
        include:
          - os: windows-latest
            suites: tests/windows tests/scope
          - os: macos-latest
            suites: tests/tree/outcome tests/tree/start tests/scope
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      CC: gcc
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - run: npm ci --no-audit --no-fund
      - run: node dist/cli/main.js doctor
      - run: npx vitest run ${{ matrix.suites }}
      - run: npx tsx scripts/start.ts
