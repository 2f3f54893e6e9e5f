// Until the routes import it from there.
export { fail } from './send-error.ts'
