/** The definitions that the mercurius recipe needs. Both operations block in one function, so only their names differ. */
const GRAPHQL = `
  const schema = 'type Query { feed: Int, search: Int }'
  function resolveField() {
    spin(100)
    return 1
  }
  const resolvers = { Query: { feed: resolveField, search: resolveField } }`

const createQuery = (operationName) => ({ operationName, query: 'query Feed { feed } query Search { search }' })

module.exports = { GRAPHQL, createQuery }
