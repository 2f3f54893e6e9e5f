// Builders for the shapes of requests and replies.
import { type Static, type TNull, type TOptional, type TSchema, type TUnion, type TUnknown, type TUnsafe, Type } from 'typebox'
import { InputError } from '../../input-error.ts'

/** Clients write an unset field as null as often as they leave it out. */
export function optional<T extends TSchema> (schema: T, description?: string): TOptional<TUnsafe<Static<T> | null>> {
  const { type, enum: values } = schema as { type?: string | string[], enum?: string[] }
  return Type.Optional(Type.Unsafe<Static<T> | null>({
    ...schema,
    type: [type, 'null'].flat(),
    ...(values && { enum: [...values, null] }),
    ...(description !== undefined && { description })
  }))
}

/** A list of types, unlike `anyOf`, gives one error that points at the fault. */
export function stringOr<T extends TSchema> (schema: T): TUnsafe<string | Static<T>> {
  return Type.Unsafe({ ...schema, type: ['string', (schema as { type?: string }).type] })
}

export function oneOf<const T extends string> (...values: readonly T[]): TUnsafe<T> {
  return Type.Unsafe({ type: 'string', enum: values })
}

export const orNull = <T extends TSchema>(schema: T): TUnion<[T, TNull]> => Type.Union([schema, Type.Null()])

/** An object whose keys are the caller's own, such as a JSON schema. */
export const FreeObject = Type.Unsafe<Record<string, unknown>>({ type: 'object' })

/** Fields that clients are right to send, and that ask for nothing which could change an answer. */
export function noEffect<const T extends string> (...names: T[]): Record<T, TOptional<TUnknown>> {
  const schema = Type.Optional(Type.Unknown({ description: 'Has no effect.' }))
  return Object.fromEntries(names.map(name => [name, schema])) as Record<T, typeof schema>
}

/** For a field that only some kinds of an object must have. */
export function required<T> (value: T | null | undefined, param: string): T {
  if (value != null) return value
  throw new InputError(`\`${param}\` is required.`, { param, code: 'missing_required_parameter' })
}

export function unsupported (param: string, advice?: string): InputError {
  const message = `\`${param}\` is not supported by this server.${advice === undefined ? '' : ` ${advice}`}`
  return new InputError(message, { param, code: 'unsupported_parameter' })
}

export function unsupportedType (param: string, type: string, known: string): InputError {
  const message = `\`${param}\` has the type "${type.slice(0, 40)}", which is not supported by this server. Use ${known}.`
  return new InputError(message, { param, code: 'unsupported_parameter' })
}
