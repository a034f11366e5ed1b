# For `azd up`. The hooks are the steps of infra/deploy.sh.
name: extractor
requiredVersions:
  azd: ">= 1.23.4"
infra:
  path: infra
services:
  app:
    project: .
    language: python
    host: function
    resourceName: ${functionAppName}
hooks:
  preprovision:
    shell: sh
    run: bash infra/deploy.sh azd-before
    interactive: true
  postdeploy:
    shell: sh
    run: bash infra/deploy.sh azd-after
    interactive: true
