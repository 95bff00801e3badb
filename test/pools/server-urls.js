// The URLs of the real servers that .ci/databases starts.

function readUrl(variable) {
  if (!process.env[variable]) throw new Error(`Set ${variable}, or run .ci/databases.`)
  return process.env[variable]
}

module.exports = {
  postgres: readUrl('POSTGRES_URL'),
  mysql: readUrl('MYSQL_URL'),
  redis: readUrl('REDIS_URL'),
  mongodb: readUrl('MONGODB_URL'),
  s3: readUrl('S3_URL')
}
