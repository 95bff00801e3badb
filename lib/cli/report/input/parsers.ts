// The build bundles this file with its libraries, so that an app that installs the plugin does not install them.
export { JSONParser, TokenType } from '@streamparser/json'
export { parse as parseCsv } from 'csv-parse/sync'
