# A supplier's catalogue, kept in step with the table Products.
#
# This line makes a built-in stand-in answer in place of Airtable, so no account is needed.
# For a real base: remove it, set base_id and table below, and set AIRTABLE_TOKEN.
sandbox: fixtures/base.json

syncs:
  products:
    source: {file: fixtures/products.csv}
    destination:
      airtable:
        base_id: appExampleShop001
        table: Products
        view: Supplied        # only records in this view can be deleted
    key: [SKU]                # a row and a record with the same SKU are the same product
    delete_missing: true      # held for approval if that is more than 10% of the view
    fields:                   # field: column. Other fields, such as Buyer notes, are left alone
      SKU: sku
      Name: name
      Category: category
      Price: price
      Stock: stock
      Active: active
      Launched: launched
      Description: description
