# Pipeline variables reach infra/deploy.sh as environment variables: see docs/deployment.md.
trigger: [main]

pool:
  vmImage: ubuntu-latest

stages:
  - stage: test
    jobs:
      - job: test
        steps:
          - task: UsePythonVersion@0
            inputs:
              versionSpec: "3.11"
          - task: UsePythonVersion@0
            inputs:
              versionSpec: "3.13"
          - script: .ci/run

  - stage: deploy
    condition: and(succeeded(), eq(variables['Build.SourceBranch'], 'refs/heads/main'))
    jobs:
      - deployment: deploy
        environment: production
        strategy:
          runOnce:
            deploy:
              steps:
                - checkout: self
                - script: npm install --global azure-functions-core-tools@4
                - task: AzureCLI@2
                  inputs:
                    azureSubscription: bustriage
                    scriptType: bash
                    scriptLocation: scriptPath
                    scriptPath: infra/deploy.sh
