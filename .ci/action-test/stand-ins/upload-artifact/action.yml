name: upload-artifact
description: Copies the file to where the test finds it
inputs:
  name:
    description: The copy's name.
  path:
    description: The file.
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        FILE: ${{ inputs.path }}
      run: cp "$FILE" "$NOTES/$NAME"
