"""The order of each long list, kept in an api worker's memory. Start with `listing.Listing`."""
