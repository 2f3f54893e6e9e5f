// Random schemas, with every keyword that is enforced.
import fc from 'fast-check'

const name = fc.constantFrom('a', 'b', 'ab', 'x-1', 'é"\\', '</answer>')
const count = fc.nat(4)
const bound = fc.oneof(fc.integer({ min: -120, max: 120 }), fc.constantFrom(0.1, -2.5, 1e-3, 1e6, 2 ** 53 - 1))
const value = fc.oneof(name, bound, fc.constantFrom(null, true, [1, 'a'], { a: {} }))
const some = (fields, ...requiredKeys) => fc.record(fields, { requiredKeys, noNullPrototype: true })
const typed = (type, fields, ...required) => some({ type: fc.constant(type), ...fields }, 'type', ...required)
export const PATTERNS = ['^[a-c]{2,5}$', 'b', '^\\d+(\\.\\d\\d)?$', '^(?!a)\\w+$', '^[^a]*$', '^[é-ü一-龥"\\\\]+$', '^a|b$']
const FORMATS = ['date', 'time', 'date-time', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid', 'uri', 'uri-reference', 'json-pointer', 'byte']

export const schemas = fc.letrec(tie => {
  const schema = tie('schema')
  const list = fc.array(schema, { minLength: 1, maxLength: 3 })
  const names = fc.uniqueArray(name, { maxLength: 2 })
  const range = { minimum: bound, exclusiveMaximum: bound }
  return {
    schema: fc.oneof(
      { maxDepth: 2, depthIdentifier: 'schema' },
      fc.oneof(
        typed('string', { minLength: count, maxLength: fc.constantFrom(3, 33, 70), pattern: fc.constantFrom(...PATTERNS) }),
        typed('string', { format: fc.constantFrom(...FORMATS) }, 'format'),
        typed('integer', { ...range, multipleOf: fc.constantFrom(3, 10) }),
        typed('number', { exclusiveMinimum: bound, maximum: bound }),
        typed(['boolean', 'null', 'number'], range),
        some({ enum: fc.uniqueArray(value, { minLength: 1, maxLength: 4, selector: JSON.stringify }), maxLength: count }, 'enum')
      ),
      typed('object', { properties: fc.dictionary(name, schema, { maxKeys: 3, noNullPrototype: true }), required: names }, 'properties'),
      typed('object', {
        properties: fc.dictionary(name, schema, { maxKeys: 2, noNullPrototype: true }),
        additionalProperties: fc.oneof(fc.boolean(), schema),
        patternProperties: schema.map(one => ({ '^a': one })),
        propertyNames: fc.constant({ maxLength: 3 }),
        dependentRequired: names.map(needs => ({ a: needs })),
        minProperties: fc.nat(1),
        maxProperties: count
      }),
      typed('array', { prefixItems: list, items: schema, minItems: fc.nat(2), maxItems: count }),
      fc.tuple(fc.constantFrom('anyOf', 'oneOf', 'allOf'), list).map(([keyword, branches]) => ({ [keyword]: branches })),
      fc.tuple(schema, schema).map(([one, other]) => ({ ...one, not: other })),
      some({ if: schema, then: schema, else: schema }, 'if', 'then')
    )
  }
}).schema
