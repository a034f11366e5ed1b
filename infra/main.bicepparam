using 'main.bicep'

param registrationApiUrl = readEnvironmentVariable('REGISTRATION_API_URL')
param registrationApiScope = readEnvironmentVariable('REGISTRATION_API_SCOPE', '')
param alertEmail = readEnvironmentVariable('ALERT_EMAIL')
param operatorPrincipalId = readEnvironmentVariable('OPERATOR_PRINCIPAL_ID', '')
