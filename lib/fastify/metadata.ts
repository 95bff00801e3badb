export const FASTIFY_MAJORS = [5, 6]

export const PLUGIN_METADATA = {
  name: 'fastify-loopwatch',
  fastify: FASTIFY_MAJORS.map((major) => `${major}.x`).join(' || ')
}
