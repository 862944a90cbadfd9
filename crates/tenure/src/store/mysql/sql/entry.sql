CALL tenure_found({format})//

-- Made last: once this exists, so does all the rest.
CREATE PROCEDURE IF NOT EXISTS tenure_format() {entry} SELECT format FROM tenure_basis WHERE sole = 1//
